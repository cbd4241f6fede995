# A suite lists what to measure in each conversation. `talkgauge metrics` shows every metric.
name: my-agent
description: A first look at what the agent says and how fast it answers.

agent:
  # What the agent is for. Judges read this.
  context: Helps customers by phone and chat.

metrics:
  # A check is exact. With a `target`, a miss makes `talkgauge eval` exit with status 1.
  - name: no_promises
    check:
      regex:
        pattern: \b(I|we)('ll| will| can| do| hereby| \w+ly)* (guarantee|promise)\b|(?<!not |n't |never |n't be |not be )\b(guaranteed|risk[- ]free)\b|\byou (have )?my word\b
        role: agent
        match_mode: absence
        case_insensitive: true
    target: {eq: 1}

  # An agent that says nothing breaks no rule about what it says, so these two catch it.
  - name: agent_speaks
    check:
      regex: {pattern: '\w.*', role: agent, position: first, join_consecutive: true}
    target: {eq: 1}
  - name: answers_questions
    check:
      sequence:
        first: {phrase: '[?？]|\bhello\b', role: user}
        then: {phrase: .+, role: agent}
        within_turns: 1
    target: {eq: 1}
    # A `gate` judges the whole run: here, one conversation in ten may miss the target.
    gate: {min_pass_rate: 0.9}

  - name: repeats_itself
    check:
      repetition: {role: agent}
    target: {lte: 1}
    gate: {min_pass_rate: 0.9}

  # This one needs a recording or timed messages, and is SKIPPED for a conversation with neither.
  - name: slowest_reply
    audio:
      response_latency: {aggregation: maximum}
    target: {lte: 15}

  # SQL can ask anything of the tables that `talkgauge schema` lists. Without a target, a metric
  # is only reported.
  - name: longest_answer
    sql:
      query: >-
        SELECT start_offset_milliseconds, word_count AS value
        FROM transcript_messages WHERE role = 'agent' AND word_count IS NOT NULL
      aggregation: maximum
      unit: count

  # A judge is a language model. Set TALKGAUGE_JUDGE_MODEL, then uncomment this metric.
  #- name: resolved
  #  judge:
  #    prompt: YES if the user got what they came for, or a clear next step. Otherwise NO.
  #    binary: {}
  #  target: {eq: YES}
