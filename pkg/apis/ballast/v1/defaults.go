package v1

// SetDefaults_DatabaseSpec fills in the defaults that are the same everywhere. The version and the storage
// depend on the cluster, so the API server sets them at creation.
func SetDefaults_DatabaseSpec(spec *DatabaseSpec) { //nolint:revive // defaulter-gen finds it by this name.
	if spec.Instances.String() == "" {
		spec.Instances = &Scalar{Text: "3", Bare: true}
	}
	if spec.DeletionPolicy == "" {
		spec.DeletionPolicy = DeletionPolicyRetain
	}
}
