package topology

import (
	"cmp"
	"fmt"
	"slices"
)

// Report is what a member last said of itself.
type Report struct {
	Member Member
	Data   Data
	// Enforced is the revision of the record that its engine enforces.
	Enforced int64
	// Followers, from the primary, are the keys of the members that receive its log.
	Followers []string
	// Settled, from the primary, says that a quorum of the rule at Enforced holds all that came before that rule.
	Settled bool
}

// Snapshot is all that a decision rests on.
type Snapshot struct {
	State State
	// Revision is the record's, at which State was read.
	Revision  int64
	Instances int
	// Reports has an entry for each member that can be heard, ordered by pod.
	Reports []Report
}

// Action names a change to the State.
type Action string

// The actions.
const (
	// Rest leaves the State as it is.
	Rest Action = ""
	// Enrol notes a member that was not seen before.
	Enrol Action = "MemberEnrolled"
	// Found chooses the first primary.
	Found Action = "PrimaryChosen"
	// AppendRule puts a new rule in force.
	AppendRule Action = "RuleChanged"
	// DropRules forgets the rules before the one in force.
	DropRules Action = "RuleSettled"
)

// Step is a decision. Unless its Action is Rest, the caller swaps State into the record, on condition that the
// record is still at the snapshot's revision.
type Step struct {
	Action Action
	State  State
	Reason string
}

// Next returns the next step toward a primary whose commits wait for half the instances.
func Next(s Snapshot) Step {
	for _, decide := range []func(Snapshot) Step{found, enrol, changeRule, dropRules} {
		if step := decide(s); step.Action != Rest {
			return step
		}
	}
	return Step{}
}

// found waits to hear from every instance, since a silent one may hold data that an empty primary would displace.
// It chooses again only if the first choice lost its volume before any commit was acknowledged.
func found(s Snapshot) Step {
	if len(s.State.Rules) > 0 || len(s.Reports) < s.Instances {
		return Step{}
	}
	var members []Member
	for _, report := range s.Reports {
		if report.Data != Empty || report.Member == s.State.Primary {
			return Step{}
		}
		members = append(members, report.Member)
	}
	next := State{Epoch: s.State.Epoch + 1, Primary: members[0], Members: members}
	return Step{Found, next, fmt.Sprintf("all volumes are empty, so %s starts the database", next.Primary.Pod)}
}

func enrol(s Snapshot) Step {
	for _, report := range s.Reports {
		member := report.Member
		if s.State.Epoch == 0 || report.Data == Unusable || slices.Contains(s.State.Members, member) {
			continue
		}
		next := s.State
		next.Members = slices.DeleteFunc(slices.Clone(next.Members), func(m Member) bool { return m.Pod == member.Pod })
		next.Members = append(next.Members, member)
		slices.SortFunc(next.Members, func(a, b Member) int { return cmp.Compare(a.Pod, b.Pod) })
		return Step{Enrol, next, member.Pod + " has a new volume"}
	}
	return Step{}
}

// changeRule adds members that follow the primary, and removes those whose volume has been replaced.
func changeRule(s Snapshot) Step {
	primary, ok := s.current(s.State.Primary)
	if !ok {
		return Step{}
	}
	rule, wanted := s.State.Rule(), Rule{Quorum: s.Instances / 2}
	for _, member := range s.State.Replicas() {
		if slices.Contains(primary.Followers, member.Key()) || rule != nil && slices.Contains(rule.Members, member) {
			wanted.Members = append(wanted.Members, member)
		}
	}
	if len(wanted.Members) < wanted.Quorum || wanted.Equal(rule) {
		return Step{}
	}
	next := s.State
	next.Rules = append(slices.Clone(next.Rules), wanted)
	return Step{AppendRule, next, "commits now wait for " + wanted.String()}
}

// dropRules is safe once the last rule covers every commit that an earlier one did.
func dropRules(s Snapshot) Step {
	primary, ok := s.current(s.State.Primary)
	if !ok || !primary.Settled || len(s.State.Rules) < 2 {
		return Step{}
	}
	next := s.State
	next.Rules = []Rule{*s.State.Rule()}
	return Step{DropRules, next, "every commit is held by " + next.Rule().String()}
}

// current returns a member's report if it enforces this very record. An older report describes an older rule.
func (s Snapshot) current(member Member) (Report, bool) {
	for _, report := range s.Reports {
		if report.Member == member && report.Enforced == s.Revision {
			return report, true
		}
	}
	return Report{}, false
}

func (r *Rule) String() string {
	if r.Quorum == 0 {
		return "no replica"
	}
	pods := make([]string, len(r.Members))
	for i, member := range r.Members {
		pods[i] = member.Pod
	}
	return fmt.Sprintf("%d of %v", r.Quorum, pods)
}
