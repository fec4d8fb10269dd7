# A patch for ConfigMap argocd-cm. Without it, Argo CD knows no health of Ballast's kinds and waits for none of them.
data:
  resource.customizations.health.ballast.db_Database: &health |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function holds(kind) return conditions[kind] ~= nil and conditions[kind].status == "True" end
    local function health(word, kind) return {status = word, message = conditions[kind].message} end

    if status.observedGeneration ~= nil and status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "waiting for ballast-controller to see the spec"}
    elseif conditions.Ready ~= nil and conditions.Ready.reason == "Paused" then
      return health("Suspended", "Ready")
    elseif holds("Stalled") then
      return health("Degraded", "Stalled")
    elseif holds("Reconciling") then
      return health("Progressing", "Reconciling")
    elseif holds("Ready") then
      return health("Healthy", "Ready")
    elseif holds("Complete") then
      return health("Healthy", "Complete")
    end
    return {status = "Progressing", message = "waiting for ballast-controller"}
  resource.customizations.health.ballast.db_BackupStore: *health
  resource.customizations.health.ballast.db_Backup: *health
