# Needs tool calls in the messages or in a trace.
name: tool-use
description: Whether the agent's tool calls are well formed, answered and not repeated.

metrics:
  - name: tool_calls
    sql:
      query: >-
        SELECT 1 AS value, start_offset_milliseconds, message_index, tool_name AS label
        FROM tool_calls
      aggregation: count
      unit: count
  - name: failed_calls
    description: Those whose result is marked as an error, or begins with "error".
    sql:
      query: >-
        SELECT 1 AS value, start_offset_milliseconds,
        coalesce(result_message_index, message_index) AS message_index,
        concat_ws(': ', tool_name, nullif(result, '')) AS label
        FROM tool_calls WHERE is_error OR result ILIKE 'error%'
      aggregation: count
      unit: count
    target: {eq: 0}
    gate: {min_pass_rate: 0.9}
  - name: malformed_arguments
    description: Calls whose arguments are not a JSON object.
    sql:
      query: >-
        SELECT 1 AS value, start_offset_milliseconds, message_index, tool_name AS label
        FROM tool_calls WHERE json_type(arguments) NOT IN ('OBJECT', 'NULL')
      aggregation: count
      unit: count
    target: {eq: 0}
  - name: most_identical_calls
    description: How often one tool was called with the same arguments. Many suggests a loop.
    sql:
      query: >-
        SELECT count(*) AS value, max(start_offset_milliseconds) AS start_offset_milliseconds,
        max(message_index) AS message_index, tool_name AS label
        FROM tool_calls GROUP BY tool_name, arguments
        UNION ALL SELECT 0, NULL, NULL, 'no calls' WHERE NOT EXISTS (FROM tool_calls)
      aggregation: maximum
      unit: count
    target: {lte: 2}
  - name: unanswered_calls
    description: Calls with no result. One that ends the conversation may have none.
    sql:
      query: >-
        SELECT 1 AS value, start_offset_milliseconds, message_index, tool_name AS label
        FROM tool_calls WHERE result IS NULL
      aggregation: count
      unit: count

  # If each test case lists its calls under `expected_output.actions`, uncomment this metric.
  #- name: expected_calls
  #  check:
  #    tool_calls: {expected: "{{expected_output.actions}}", order: any_order}
  #  target: {eq: 1}

  # Set TALKGAUGE_JUDGE_MODEL, then uncomment this metric.
  #- name: grounded
  #  judge:
  #    prompt: >-
  #      NO if the agent reports an action or a fact that its tool results contradict or never
  #      gave. Otherwise YES.
  #    binary: {}
  #  target: {eq: YES}
