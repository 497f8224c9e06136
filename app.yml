# The GitHub App's manifest: the events Janitor hears and the permissions it uses.
name: Janitor
description: Reviews, refactors and repairs. The agent proposes; the service checks and acts.
public: false

default_events:
  - check_run
  - check_suite
  - issue_comment
  - issues
  - merge_group
  - pull_request
  - pull_request_review
  - pull_request_review_comment
  - pull_request_review_thread
  - push
  - release
  - repository
  - status

default_permissions:
  actions: write         # the log of a failed job; patrol runs it again
  administration: read   # classic branch protection
  checks: write
  contents: write
  issues: write
  merge_queues: read
  metadata: read
  pull_requests: write
  statuses: read
