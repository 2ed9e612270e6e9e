"""The HTTP server: a gateway in front of an upstream, and the routes that take a row.

Every request passes `front`, which checks its access, and `app`, which finds its route and its
task (a `service`). A model's request goes on through `proxy` and `upstream`, and each text of its
answer through `correcting/`. `protocols/` finds those texts and puts them back. Any other request
goes through `relay`. What came of a text is one of `entries`, which `traffic` writes to the log.
"""
