# Whoever could write a record could force a primary, or have a Database made that names what they may not use.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ballast-records}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
  - name: record
    expression: >-
      [object, oldObject].exists(o, o != null && has(o.metadata.name) && (
        o.metadata.name.endsWith('-record') && ('ballast.db/database' in o.metadata.?labels.orValue({}) || 'ballast.db/database' in o.metadata.?annotations.orValue({})) ||
        o.metadata.name.endsWith('-store') && 'ballast.db/store' in o.metadata.?labels.orValue({})))
  - name: another-than-the-controller
    expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:ballast-controller'
  variables:
  - name: changed
    expression: >-
      [object, oldObject].all(o, o != null) ? [[object, oldObject], [oldObject, object]].map(pair, pair[0].metadata.?annotations.orValue({}).filter(key,
        pair[1].metadata.?annotations.orValue({})[?key].orValue('') != pair[0].metadata.annotations[key])) : []
  - name: mayPromote
    expression: >-
      authorizer.group('ballast.db').resource('databases').subresource('promote').namespace(request.namespace)
        .name(oldObject.metadata.name.substring(0, oldObject.metadata.name.lastIndexOf('-'))).check('create').allowed()
  validations:
  - message: >-
      this is Ballast's record, which takes the verb edit on records.ballast.db; without it, you may set its annotation ballast.db/paused
      and, if you may promote, ballast.db/promote
    reason: Forbidden
    expression: >-
      request.operation == 'DELETE' && has(namespaceObject.metadata.deletionTimestamp) ||
      request.operation == 'UPDATE' && object.?data == oldObject.?data && object.?binaryData == oldObject.?binaryData && object.?immutable == oldObject.?immutable &&
        object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.changed.all(keys, keys.all(key, key == 'ballast.db/paused' || key == 'ballast.db/promote' && variables.mayPromote)) ||
      authorizer.group('ballast.db').resource('records').namespace(request.namespace).check('edit').allowed()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: ballast-records}
spec:
  policyName: ballast-records
  validationActions: [Deny]
