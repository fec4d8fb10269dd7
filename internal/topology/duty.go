package topology

// Data says what a volume holds.
type Data string

// What a volume can hold.
const (
	// Empty volumes hold no database.
	Empty Data = "Empty"
	// Led data has been a primary's, and may hold commits that no other member has.
	Led Data = "Led"
	// Copied data came from a primary, and has only followed since.
	Copied Data = "Copied"
	// Unusable volumes hold something else, or this image cannot run on them. They are left alone.
	Unusable Data = "Unusable"
)

// Duty is what an agent does with its volume.
type Duty string

// The duties.
const (
	// Wait: no engine runs.
	Wait Duty = "Wait"
	// Initialise an empty volume as the first primary.
	Initialise Duty = "Initialise"
	// Lead: run as the primary.
	Lead Duty = "Lead"
	// Copy the primary onto an empty volume.
	Copy Duty = "Copy"
	// Follow: run as a replica.
	Follow Duty = "Follow"
)

// DutyOf says what the member self, whose volume holds data, must do. For Wait, it also says why.
func DutyOf(state State, self Member, data Data) (Duty, string) {
	primary := self == state.Primary
	switch {
	case data == Unusable:
		return Wait, "its volume cannot be used"
	case state.Epoch == 0:
		return Wait, "waiting for every instance to start, so that a primary can be chosen"
	case primary && data == Led:
		return Lead, ""
	case primary && data == Empty && len(state.Rules) == 0:
		return Initialise, ""
	case self.Pod == state.Primary.Pod:
		return Wait, "its volume is not the one that held the primary's data, so it stays out of service"
	case data == Copied:
		return Follow, ""
	case data == Empty && !state.Names(self):
		return Copy, ""
	}
	return Wait, "its data does not match its place in the record, so it stays out of service"
}
