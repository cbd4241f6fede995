metrics:
  - name: greets
    check: {regex: {pattern: Hello, role: agent}}
  - name: polite
    judge: {prompt: "Was the agent polite?", binary: {}}
    target: {eq: "YES"}
  - name: post
    check:
      api_state: {url: "http://127.0.0.1:37691/close", method: POST, expected: {}}
