"""The HTML report of a scan. Each kind of recording has a view: a module and a template."""
