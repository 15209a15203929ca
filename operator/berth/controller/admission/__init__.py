"""Admission: refuses what cannot run while its author is still at the keyboard, and stamps who that is.

It is a process of its own, so that a long pass or a failover of the operator never stalls `kubectl apply`.
"""
