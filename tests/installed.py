"""Smoke test of an installed rarefind without its extras. `make wheel` runs this."""

import csv
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

COMMAND = Path(sys.executable).parent / "rarefind"


def run_command(arguments):
    return subprocess.check_output([COMMAND, *arguments.split()], text=True)


def main():
    print(run_command("demo --no-serve"))
    Path("eggs.csv").write_text("grams\n58.5\n61.0\n60.5\n59.0\n1400.5\n1380.5\n")
    run_command("init eggs.csv")
    run_command("teach eggs.rarefind 0 hen")
    run_command("teach eggs.rarefind 4 ostrich")
    run_command("export eggs.rarefind -o out.csv")
    run_command("report eggs.rarefind -o report.html")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert rows[-1]["rarefind_predicted"] == "ostrich"

    notes = [f"the {word} is late again today" for word in ("bus", "train", "tram", "ferry")]
    Path("notes.csv").write_text("\n".join(["note", *notes, "I would like my money back"]))
    run_command("init notes.csv --role note=text --encoder minilm")
    run_command("teach notes.rarefind 0 delay")
    run_command("teach notes.rarefind 4 refund")
    Path("new.csv").write_text("note\nplease refund this payment\nthe bus is late\n")
    run_command("predict notes.rarefind new.csv -o out.csv")
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [row["rarefind_predicted"] for row in rows] == ["refund", "delay"]

    server_command = [COMMAND, "label", "eggs.rarefind", "--port", "0", "--no-browser"]
    popen_options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(server_command, **popen_options) as server:
        try:
            url = next(m[0] for line in server.stdout if (m := re.search(r"http\S+", line)))
            open_url = build_opener(ProxyHandler({})).open
            files = re.findall(r'"(/?static/[^"]+)"', open_url(url).read().decode())
            assert files
            assert all(open_url(urljoin(url, file)).read() for file in files)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
