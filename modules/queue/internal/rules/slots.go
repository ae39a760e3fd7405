package rules

// Sharing is what a worker says of the kinds whose handlers take many jobs in one slot.
type Sharing struct {
	PerSlot map[string]int // The most jobs of one call, by kind.
	Room    map[string]int // How many more jobs fit the calls that are waiting to fill, by kind.
}

// Wanted reports whether a call is waiting for more jobs.
func (s Sharing) Wanted() bool { return len(s.Room) > 0 }

// perSlot returns how many of a lane's jobs go in one slot. A suspect runs by itself.
func (p *planner) perSlot(kind string, suspect bool) int {
	if suspect {
		return 1
	}
	return max(p.demand.Sharing.PerSlot[kind], 1)
}

// capacity returns how many jobs of a kind fit the given slots, and the calls that have room.
func (p *planner) capacity(kind string, suspect bool, slots int) int {
	if suspect {
		return slots
	}
	return slots*p.perSlot(kind, suspect) + p.room[kind]
}

// occupy places jobs of a kind, and returns how many further slots they take.
func (p *planner) occupy(kind string, suspect bool, jobs int) (slots int) {
	perSlot := p.perSlot(kind, suspect)
	if perSlot == 1 {
		return jobs
	}
	beyond := max(jobs-p.room[kind], 0)
	slots = (beyond + perSlot - 1) / perSlot
	set(&p.room, kind, p.room[kind]+slots*perSlot-jobs)
	if p.room[kind] == 0 {
		delete(p.room, kind)
	}
	return slots
}
