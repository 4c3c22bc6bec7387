// The labelling page of a stream.

import { startShell } from "../shell.js";
import columnsView from "../views/columns.js";
import alarmsView from "./alarms.js";
import historyView from "./history.js";
import questionsView from "./questions.js";

startShell({ views: [questionsView, alarmsView, columnsView, historyView] });
