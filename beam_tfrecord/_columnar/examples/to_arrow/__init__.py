"""The steps from records to a table, which `decoder` drives.

`parse` turns records into a `tape`, `check` holds that to the `rules` of a schema, and `fill` lays
it out as Arrow's buffers, which `arrays` wraps. That is all that `plain_columns` need, and `ipc`
hands them over at once. For any other, `leaf_values` converts the values and `nesting` puts them
back into their lists and structs. `layout` chooses between the two ways.
"""
