# Prometheus alert rules. metrics.md says what each means and what to do.
# Every web process reports the whole deployment, so the rules take `max` over targets, never `sum`.
groups:
  - name: webhook-inbox
    rules:
      - alert: InboxDown
        expr: absent(inbox_processes)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The inbox gives no metrics, so its web role or its database is down.

      - alert: InboxCannotStore
        expr: max by (source) (increase(inbox_refusals_total{reason="unavailable"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Deliveries to {{ $labels.source }} were answered with 503."

      - alert: InboxRoleMissing
        expr: max by (role) (inbox_processes{role=~"relay|worker"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No {{ $labels.role }} is running."

      - alert: InboxCannotPublish
        expr: max(increase(inbox_failed_publishes_total[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The relay can't reach Redis.

      - alert: InboxBacklogOld
        expr: max by (source) (inbox_oldest_untried_seconds) > 300 unless max by (source) (inbox_paused) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Events of {{ $labels.source }} have waited over five minutes for a worker."

      - alert: InboxSignaturesFailing
        # Anyone can send a bad signature, so a few among many good ones are no alarm.
        expr: >
          max by (source) (increase(inbox_invalid_signatures_total[10m])) >= 5
          and max by (source) (increase(inbox_invalid_signatures_total[10m]))
            > 0.2 * max by (source) (increase(inbox_deliveries_total{result="accepted"}[10m]))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Deliveries to {{ $labels.source }} fail their signature check."

      - alert: InboxTimestampsOutOfWindow
        expr: max by (source) (increase(inbox_out_of_window_timestamps_total[10m])) >= 5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Deliveries to {{ $labels.source }} are refused for their timestamps."

      - alert: InboxEventsStuck
        expr: max by (source) (inbox_oldest_unprocessed_seconds) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "An event of {{ $labels.source }} has been retried or paused for over an hour."

      - alert: InboxHandlersFailing
        expr: max by (source, event_type) (increase(inbox_handler_failures_total[10m])) >= 5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Handlers keep failing on {{ $labels.event_type }} from {{ $labels.source }}."

      - alert: InboxEventsHeld
        expr: max by (source, status) (inbox_events{status=~"dead|quarantined"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} has {{ $labels.status }} events."

      - alert: InboxDestinationDown
        expr: >
          max by (destination) (inbox_destination_breaker_open) == 1
          unless max by (destination) (inbox_destination_paused) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The breaker of {{ $labels.destination }} is open, and its forwards wait."

      - alert: InboxForwardsStuck
        expr: max by (destination) (inbox_destination_oldest_waiting_seconds) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A forward to {{ $labels.destination }} has waited over fifteen minutes."

      - alert: InboxForwardsDead
        expr: max by (destination) (inbox_destination_forwards{status="dead"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Forwards to {{ $labels.destination }} have used up their attempts."

      - alert: InboxAcknowledgementsSlow
        expr: histogram_quantile(0.99, max by (le) (rate(inbox_acknowledgement_seconds_bucket[5m]))) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Acknowledgements take over a second, and some providers give up after three.

      - alert: InboxKeysExpiring
        expr: min by (source) (inbox_keys_expiry_timestamp_seconds) - time() < 7 * 86400
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} will have no valid key within a week."
