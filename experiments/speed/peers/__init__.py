"""The same work as ours, in PyTorch, in three styles.

"stock" is what PyTorch Geometric's examples teach: its layers on dense features, and its GAE loss.
"tuned" is written by hand and takes every shortcut that we take; docs/performance.md lists them.
"gathered" is "tuned" with the usual link loss, which gathers the embeddings of both ends of each pair.
"""
