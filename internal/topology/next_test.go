package topology

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var a, b, c, newC = Member{"a", "a", "1"}, Member{"b", "b", "1"}, Member{"c", "c", "1"}, Member{"c", "c", "2"}

func TestAPrimaryIsChosenOnlyOnceEveryVolumeIsKnownToBeEmpty(t *testing.T) {
	s := Snapshot{Instances: 3, Reports: []Report{{Member: a, Data: Empty}, {Member: b, Data: Empty}}}
	require.Equal(t, Rest, Next(s).Action)
	s.Reports = append(s.Reports, Report{Member: c, Data: Copied})
	require.Equal(t, Rest, Next(s).Action)
	s.Reports[2].Data = Empty
	require.Equal(t, State{Epoch: 1, Primary: a, Members: []Member{a, b, c}}, Next(s).State)
}

func TestALostMemberLeavesOnlyOnceTheNewRuleHoldsEverything(t *testing.T) {
	old := Rule{[]Member{b, c}, 1}
	s := Snapshot{Instances: 3, Revision: 7, State: State{Epoch: 1, Primary: a, Members: []Member{a, b, newC}, Rules: []Rule{old}}}
	s.Reports = []Report{{Member: a, Data: Led, Enforced: 7, Settled: true, Followers: []string{newC.Key()}}}
	s.State, s.Revision = Next(s).State, 8
	require.Equal(t, []Rule{old, {[]Member{b, newC}, 1}}, s.State.Rules)

	require.Equal(t, Rest, Next(s).Action, "the report is about the earlier rule")
	s.Reports[0].Enforced, s.Reports[0].Settled = 8, false
	require.Equal(t, Rest, Next(s).Action)
	s.Reports[0].Settled = true
	require.False(t, Next(s).State.Names(c))
}

func TestOnlyTheFirstRecordInitialisesAVolume(t *testing.T) {
	state := State{Epoch: 1, Primary: a}
	duty, _ := DutyOf(state, a, Empty)
	require.Equal(t, Initialise, duty)
	state.Rules = []Rule{{[]Member{b, c}, 1}}
	for _, empty := range []Member{a, {"a", "a", "2"}, b} {
		duty, _ = DutyOf(state, empty, Empty)
		require.Equal(t, Wait, duty, empty)
	}
}
