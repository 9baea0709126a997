"""Put an unfinished run back on its graph, with or without a store. Start at `snapshots`.

`operator_state` finds what is saved beside the tokens, with `attribute_state` for a flow's `self`. `editing` gives a
run another value, and `edit_detection` notices that the user has changed one.
"""
