"""The legend: a small diagram whose parts say what they are, so every format can show it."""

from dataflow.render.scene.model import Arrow, Box, Frame, Scene


def legend(with_run: bool) -> Scene:
    frames = [
        Frame("key", ("Legend",), "group"),
        Frame("keyproved", ("a loop that is", "proved to end"), "proved", "key", "keyguard"),
        Frame("keydanger", ("⚠ a loop with", "a finding"), "danger", "key", "keyagent"),
    ]
    boxes = [
        Box("keyfork", "fork", ("fork",), "key"),
        Box("keyask", "ask", ("ask a person",), "key"),
        Box("keyjoin", "join", ("join",), "key"),
        Box("keyguard", "guard", ("guard",), "keyproved"),
        Box("keybreak", "break", ("break test",), "keyproved"),
        Box("keyagent", "operator", ("operator",), "keydanger", flagged=True),
        Box("keyswitch", "switch", ("switch",), "keydanger", flagged=True),
        Box("keystep", "operator", ("a Step", "retries=2"), "key"),
    ]
    arrows = [
        Arrow("keyfork", "keyask"),
        Arrow("keyask", "keyjoin"),
        Arrow("keyjoin", "keyguard", ("i := 0 starts a counter", "that the guard reads")),
        Arrow("keyguard", "keybreak", ("outcome",)),
        Arrow("keybreak", "keyguard", ("back-edge",), repeats="keyproved"),
        Arrow("keybreak", "keyagent", ("exit",), leaves="keyproved"),
        Arrow("keyagent", "keyswitch", ("witness: the path", "that can repeat"), flagged=True),
        Arrow("keyswitch", "keyagent", repeats="keydanger", flagged=True),
        Arrow("keyswitch", "keystep", ("exception",), leaves="keydanger", raises=True),
    ]
    if with_run:
        boxes.append(Box("keystop", "operator", ("time spent", "■ the run is here"), "key", stopped=True))
        boxes.append(Box("keyidle", "operator", ("not reached",), "key", unreached=True))
        arrows.append(Arrow("keystep", "keystop", ("\N{MULTIPLICATION SIGN}3: taken three times",)))
        arrows.append(Arrow("keystop", "keyidle", ("\N{MULTIPLICATION SIGN}0: not taken",), unreached=True))
    return Scene((), {box.id: box for box in boxes}, arrows, {frame.id: frame for frame in frames})
