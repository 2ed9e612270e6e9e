"""Exact repairs: they change a text's form, and add, lose or alter none of its values.

Whatever has a second reading is left alone. Each repair takes time linear in the text.
"""
