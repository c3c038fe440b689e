apiVersion: v2
name: duetime
description: Runs work that must happen later, with PostgreSQL as its only queue.
type: application
version: 0.1.0
# The image has no shell, so the API waits before it stops by the kubelet's own sleep action.
kubeVersion: ">=1.30.0-0"
