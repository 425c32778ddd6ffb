"""Upper bounds on the post counts of an index's keys, up to a sequence number.

A deletion only lowers a count, and every other change gives its post a later sequence number. A summary plus
the counts of the posts after its checkpoint therefore bounds every key, under any filter and at any age.
"""
