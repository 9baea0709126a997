"""A loop of the ir as a transition relation.

Nothing is executed forwards. The relation asks for the conditions of the branches that decide whether a pass comes
round, each condition asks for its operands, and each load looks back for the writes that may reach it. So only the
loop's slice is ever encoded, and a call is opened only if its result or its writes are in that slice.
"""
