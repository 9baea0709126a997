"""Turn values into trees and back. Start at `codec`; `delta` keeps what changed between two trees.

Each type has one of the `forms`, which draw on `classes`, `fields`, `generics` and `libraries`. `diagnostics` says why
a value has none. `chunks` and `tracked` spare reading a long list again.
"""
