extender:
  enabled: false
rbac:
  aggregate: true
  admins: []
  viewers: []
  usageReaders: []
