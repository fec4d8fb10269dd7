package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DatabaseStatus is what Ballast last saw of a Database.
type DatabaseStatus struct {
	// The generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The user who last changed the spec.
	// +optional
	ChangedBy string `json:"changedBy,omitempty"`
	// When that was.
	// +optional
	ChangedAt *metav1.Time `json:"changedAt,omitempty"`
	// A summary for people: Creating, Ready, Degraded (writes work, but something is amiss), Unavailable
	// (writes do not work), Stopped or Deleting. Programs should read the conditions.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// The name of the pod that takes writes.
	// +optional
	Primary string `json:"primary,omitempty"`
	// The exact version of the engine that the primary runs.
	// +optional
	Version string `json:"version,omitempty"`
	// The identity of the data. A Database that picks up retained volumes keeps it; a namesake that starts
	// empty gets another, and so does a restore.
	// +optional
	ArchiveID string `json:"archiveID,omitempty"`
	// How many instances serve.
	// +optional
	ReadyInstances int32 `json:"readyInstances"`
	// The instances.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Members []MemberStatus `json:"members,omitempty" patchMergeKey:"name" patchStrategy:"merge"`
	// What can be restored, if there is spec.backup.
	// +optional
	Backup *BackupSummary `json:"backup,omitempty"`
	// The size that the claims are to have: spec.storage.size, or what growUpTo has made of it.
	// +optional
	StorageSize string `json:"storageSize,omitempty"`
	// The certificates in use.
	// +optional
	// +listType=atomic
	Certificates []CertificateStatus `json:"certificates,omitempty"`
	// How far the migrations of each database have come.
	// +optional
	// +listType=atomic
	Migrations []MigrationStatus `json:"migrations,omitempty"`
	// Ready: the spec is in force and every instance serves. Available: writes work.
	// Reconciling: Ballast is working or waiting. Stalled: a person must act.
	// FailoverSafe: if the primary failed now, a replica would take over with every acknowledged write.
	// Archiving: the store has all but the last minute of writes. BackedUp: there is a backup to replay them on,
	// and the last one has not failed. Restored: what came of spec.from.
	// ChangesPending: what waits for the maintenance window, or for a restart.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchMergeKey:"type" patchStrategy:"merge"`
}

// MemberStatus describes one instance.
type MemberStatus struct {
	// The pod's name.
	Name string `json:"name"`
	// Primary or Replica. It is empty until the instance has a role.
	// +optional
	Role Role `json:"role,omitempty"`
	// The node that the pod runs on.
	// +optional
	Node string `json:"node,omitempty"`
	// Whether the instance serves in its role.
	// +optional
	Ready bool `json:"ready"`
	// Roughly how much of the primary's log a replica has yet to apply: "<16Mi", "<1Gi" or ">1Gi".
	// +optional
	Lag string `json:"lag,omitempty"`
	// What the instance waits for, if it is not ready.
	// +optional
	Message string `json:"message,omitempty"`
}

// CertificateStatus describes a certificate.
type CertificateStatus struct {
	// server, which clients see; replication, which instances show each other; or ca, which signs Ballast's.
	Name string `json:"name"`
	// When it expires.
	ExpirationTime metav1.Time `json:"expirationTime"`
}

// Phase summarises a Database's conditions.
type Phase string

// The phases.
const (
	PhaseCreating    Phase = "Creating"
	PhaseReady       Phase = "Ready"
	PhaseDegraded    Phase = "Degraded"
	PhaseUnavailable Phase = "Unavailable"
	PhaseStopped     Phase = "Stopped"
	PhaseDeleting    Phase = "Deleting"
)

// Role is what an instance does.
type Role string

// The roles.
const (
	RolePrimary Role = "Primary"
	RoleReplica Role = "Replica"
)

// The types of a Database's conditions.
const (
	ConditionReady          = "Ready"
	ConditionAvailable      = "Available"
	ConditionReconciling    = "Reconciling"
	ConditionFailoverSafe   = "FailoverSafe"
	ConditionStalled        = "Stalled"
	ConditionArchiving      = "Archiving"
	ConditionBackedUp       = "BackedUp"
	ConditionRestored       = "Restored"
	ConditionChangesPending = "ChangesPending"
)

// The reasons for which FailoverSafe is false.
const (
	// ReasonNoFailover means that no replica would take over.
	ReasonNoFailover = "NoFailover"
	// ReasonAsync means that one would, but might lack acknowledged writes.
	ReasonAsync = "Async"
)
