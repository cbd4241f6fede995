name: returns
agent:
  context: Takes returns for a shop.
metrics:
  - name: offers_refund
    check: {regex: {pattern: refund, role: agent}}
    target: {eq: 1}
    gate: {min_pass_rate: 0.5}
  - name: rating
    check: {metadata_field: {key: csat, type: float}}
  - name: slowest_reply
    audio: {response_latency: {aggregation: maximum}}
    target: {lte: 2}
  - name: messages
    sql:
      query: SELECT 0 AS start_offset_milliseconds, count(*) AS value FROM transcript_messages
  - name: polite
    judge: {prompt: Was the agent polite?, binary: {}}
    target: {eq: "YES"}
  - name: complete
    when: {metric: offers_refund, eq: 1}
    judge:
      composite: {criteria: [The agent named the amount., The agent said when it arrives.]}
