"""Runs each call of a trainer in its own process, forked from a template that holds the trainer.

    Tune actor --connect--> template (server.py) --fork--> call process (call.py)
        |                                                        ^
        +------------- requests and results (client.py) ---------+

The template is a fork of the driver where that is safe. Otherwise, as on a cluster, each actor
starts one and restores a snapshot of the script's set-up in it (template.py, snapshot.py).
"""
