# Tests read this log to see what Ballast's own programs write, and what they are refused.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  userGroups: ["system:serviceaccounts:ballast-system"]
- level: None
