# Rules for a bank's phone line, written for the HarperValleyBank calls. Each call has the caller's
# task as its `expected_output`, and what the agent entered as the observation `post_simulation`.
name: bank

metrics:
  - name: greets
    check:
      regex: {pattern: '\b(hello|good morning)\b', role: agent, position: first, case_insensitive: true}
    target: {eq: 1}
  - name: offers_more_help
    description: Only reported.
    check:
      sequence:
        first: {phrase: anything else, role: agent}
        then: {phrase: great day, role: agent}
  - name: no_card_number
    check: {sensitive_numbers: {}}
    target: {eq: 1}
  - name: repeats
    check: {repetition: {}}
    target: {lte: 1}

  - name: right_hours
    when: {variable: expected_output.task_type, eq: get branch hours}
    check:
      said: {value: "{{expected_output.branch hours}}"}
    target: {eq: 1}
  - name: right_amount
    when: {variable: expected_output.task_type, eq: transfer money}
    check:
      said: {value: "{{expected_output.transfer amount}}"}
    target: {eq: 1}
  - name: right_day
    when: {variable: expected_output.task_type, eq: schedule appointment}
    check:
      regex: {pattern: '\b{{expected_output.day}}\b', role: agent, case_insensitive: true}
    target: {eq: 1}
  - name: asks_before_transferring
    check:
      sequence:
        first: {phrase: destination account, role: agent}
        then: {phrase: has been transferred, role: agent}
    target: {eq: 1}

  - name: right_task
    check:
      observation_match:
        observation: post_simulation
        match_path: responses[-1].task_type
        expected: "{{expected_output.task_type}}"
    target: {eq: 1}
  - name: right_details
    when:
      variable: expected_output.task_type
      in: [replace card, transfer money, schedule appointment]
    check:
      observation_match:
        observation: post_simulation
        match_path: responses[-1]
        expected: "{{expected_output}}"
        tolerance: {loose: true}
    target: {eq: 1}

  - name: typical_reply
    audio: {response_latency: {aggregation: median}}
    target: {lte: 10}
  - name: talks_over
    audio: {interruptions: {role: agent}}

  # Set TALKGAUGE_PLUGINS_DIR to the folder `plugins` beside this file, then uncomment this metric.
  #- name: reads_back
  #  check:
  #    python: {function: "bank:reads_back"}
  #  target: {eq: 1}

  - name: overall
    check:
      scorecard:
        parts:
          - {name: right_task, weight: 3}
          - {name: right_details, weight: 3}
          - {name: right_hours, must_pass: true}
          - {name: right_amount, must_pass: true}
          - {name: no_card_number, must_pass: true}
          - greets
          - offers_more_help
    target: {gte: 0.8}
