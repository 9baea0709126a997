"""Score `dataflow check` against labelled loops in published packages. `labels/README.md` explains the measures.

python benchmarks/precision.py [SET...] [--misses] [--forms while,for]
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from corpus import read_labels, unpack
from measuring import table

SETS = ["while", "field", "langgraph"]
MEASURES = ["seen", "sound", "proved", "caught", "precise"]
PROOFS = {"bounded", "conditional", "timed"}
ALARMS = {"defeated-cap", "no-exit", "unbounded-loop", "no-cap"}
NOT_ALARMS = {"never-runs", "unreachable-node"}


def check(command, package):
    """Return the package's report, with paths as they are inside the wheel."""
    folder = unpack(package)
    arguments = ["check", ".", "--format", "json", "--no-cache"]
    done = subprocess.run([*command, *arguments], cwd=folder, capture_output=True, text=True)
    try:
        report = json.loads(done.stdout)
    except ValueError:
        sys.exit(f"no report for {package}:\n{done.stderr}")
    for entry in report["loops"] + report["findings"]:
        entry["path"] = os.path.relpath(folder / entry["path"], folder)
    return report


def alarms(report):
    return [f for f in report["findings"] if f["severity"] != "note" and f["rule"] not in NOT_ALARMS]


def judge_while(label, report):
    """Yield (measure, passed) for one labelled `while` statement."""
    place = (label["path"], label["line"])
    verdict = next((o["verdict"] for o in report["loops"] if (o["path"], o["line"]) == place), None)
    alarm = any(
        (f["path"], f["line"]) == place and f["rule"] in ALARMS and f["severity"] != "note" for f in report["findings"]
    )
    truth = label["truth"]
    yield "seen", verdict is not None
    if truth == "unbounded":
        yield "sound", verdict not in PROOFS
    if truth in ("conditional", "deadline"):
        yield "sound", verdict != "bounded"
    if truth == "bounded":
        yield "proved", verdict in ("bounded", "conditional")
    if truth == "unbounded" and (label["role"] in ("agent", "retry") or label["flawed_cap"]):
        yield "caught", alarm
    if alarm:
        yield "precise", truth == "unbounded" and label["role"] not in ("interactive", "service")


def judge_graph(label, report):
    """Yield (measure, passed) for one labelled file that builds a StateGraph."""
    loops = [o for o in report["loops"] if o["path"] == label["path"] and o["origin"] == "langgraph"]
    verdicts = [o["verdict"] for o in loops]
    lines = {o["line"] for o in loops}
    alarm = any(f["path"] == label["path"] and f["line"] in lines for f in alarms(report))
    proved = bool(verdicts) and set(verdicts) <= PROOFS
    by_limit = any("recursion_limit" in json.dumps(o) for o in loops if o["verdict"] == "conditional")
    yield "seen", bool(verdicts) == (label["truth"] != "acyclic")
    if label["truth"] == "bounded":
        yield "proved", proved
    if label["truth"] == "unbounded":
        yield "sound", not proved or by_limit
        yield "caught", alarm or bool({"unbounded", "infinite"} & set(verdicts))


def is_about(entry, label):
    """Say whether a loop or finding is the labelled one, allowing for where a call's line is put."""
    if entry["path"] != label["path"]:
        return False
    if label["form"] in ("while", "for"):
        return entry["line"] == label["line"]
    first, last = label["span"]
    if label["form"] == "langgraph":
        first, last = first - 40, last + 40
    return first <= entry["line"] <= last


def judge_field(label, report):
    """Yield (measure, passed) for one labelled loop of any form."""
    truth, form = label["truth"], label["form"]
    loops = [o for o in report["loops"] if is_about(o, label)]
    loops = [o for o in loops if form in ("while", "for") or o["origin"] == form]
    lines = {o["line"] for o in loops}
    alarm = any(f["path"] == label["path"] and f["line"] in lines for f in alarms(report))
    verdicts = {o["verdict"] for o in loops}
    proved = bool(loops) and verdicts <= PROOFS
    if form == "while" or label["role"] in ("agent", "retry"):
        yield "seen", bool(loops)
    if truth == "unbounded":
        # A library's default of 10,000 passes is a cap to the prover, and none to the label.
        yield "sound", not proved or (form in ("framework", "langgraph") and alarm)
    if truth in ("conditional", "deadline"):
        yield "sound", verdicts != {"bounded"}
    if truth == "bounded":
        yield "proved", proved
    if label["warn"]:
        yield "caught", alarm
    if alarm:
        yield "precise", label["warn"]


def form_of(label):
    return label.get("form", "while" if "line" in label else "langgraph")


def score(labels, reports):
    """Return the (passed, label) pairs of each measure."""
    results = {measure: [] for measure in MEASURES}
    for label in labels:
        judge = judge_field if "form" in label else judge_while if "line" in label else judge_graph
        for measure, passed in judge(label, reports[label["package"]]):
            results[measure].append((passed, label))
    return results


def unlabelled(labels, reports):
    """Return the warnings that no label is about, in the packages that have labels for every form of loop."""
    field = [label for label in labels if "form" in label]
    return [
        f"{package} {finding['path']}:{finding['line']} {finding['rule']}"
        for package in sorted({label["package"] for label in field})
        for finding in alarms(reports[package])
        if not any(label["package"] == package and is_about(finding, label) for label in field)
    ]


def share(pairs):
    passed = sum(passed for passed, _ in pairs)
    return f"{passed} of {len(pairs)} ({passed / len(pairs):.0%})" if pairs else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=SETS, help=f"any of {', '.join(SETS)}, or a .jsonl file")
    parser.add_argument("--misses", action="store_true", help="list every miss, and not only false proofs")
    parser.add_argument("--forms", help="score only these forms of loop")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="score only these packages")
    parser.add_argument("--command", type=shlex.split, default=[sys.executable, "-m", "dataflow"])
    options = parser.parse_args()
    sets = {
        name: [o for o in read_labels(name) if not options.only or o["package"].split("==")[0] in options.only]
        for name in options.sets
    }
    packages = sorted({label["package"] for labels in sets.values() for label in labels})
    with ThreadPoolExecutor(2) as pool:
        reports = dict(zip(packages, pool.map(lambda name: check(options.command, name), packages), strict=True))
    rows, is_sound = [], True
    for name, labels in sets.items():
        results = score([o for o in labels if not options.forms or form_of(o) in options.forms.split(",")], reports)
        warnings = unlabelled(labels, reports)
        for warning in warnings if options.misses else ():
            print(f"no label: {warning}")
        for measure in MEASURES if options.misses else ["sound"]:
            for label in (label for passed, label in results[measure] if not passed):
                print(f"not {measure}: {label['package']} {label['path']}:{label.get('line', '')} {label['why']}")
        rows.append([name, *map(share, results.values()), len(warnings)])
        is_sound &= all(passed for passed, _ in results["sound"])
    table("Labelled loops", ["Set", *map(str.capitalize, MEASURES), "Warnings with no label"], rows)
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
