// Package topology decides who is primary and whom a commit waits for. It does no I/O, reads no clock and knows
// neither Kubernetes nor any engine. docs/architecture.md defines its words.
package topology

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// Member is a volume. A pod that comes back with another volume is another member.
type Member struct {
	Pod string `json:"pod"`
	// Claim is the claim's UID, which tells a volume from a copy of it.
	Claim string `json:"claim"`
	// Volume is a random id stored on the volume, which tells it from itself after it was emptied.
	Volume string `json:"volume"`
}

// Key is a short name for the member that is safe in any engine's configuration.
func (m Member) Key() string {
	sum := sha256.Sum256([]byte(m.Claim + "/" + m.Volume))
	return hex.EncodeToString(sum[:8])
}

// Rule says that Quorum of Members must acknowledge each commit.
type Rule struct {
	Members []Member `json:"members"`
	Quorum  int      `json:"quorum"`
}

// Equal reports whether two rules, either of which may be nil, demand the same.
func (r *Rule) Equal(other *Rule) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.Quorum == other.Quorum && slices.Equal(r.Members, other.Members)
}

// State is the topology in a database's record.
type State struct {
	// Epoch is 0 until a primary is chosen, and rises with every change of primary.
	Epoch   int64  `json:"epoch"`
	Primary Member `json:"primary,omitzero"`
	// Rules holds the rule in force, last, after any that earlier commits may still rest on.
	// While it is empty no commit has ever been acknowledged.
	Rules []Rule `json:"rules,omitempty"`
	// Members holds the latest member seen in each pod, ordered by pod. The primary keeps its log for them.
	Members []Member `json:"members,omitempty"`
}

// Rule returns the rule in force, or nil if there has never been one.
func (s State) Rule() *Rule {
	if len(s.Rules) == 0 {
		return nil
	}
	return &s.Rules[len(s.Rules)-1]
}

// Names reports whether an acknowledged write may rest on m. The data of such a member is never replaced.
func (s State) Names(m Member) bool {
	return m == s.Primary || slices.ContainsFunc(s.Rules, func(r Rule) bool { return slices.Contains(r.Members, m) })
}

// Replicas returns Members without the primary.
func (s State) Replicas() []Member {
	return slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool { return m == s.Primary })
}
