package rules

import "github.com/jobmill/jobmill/modules/queue/driver"

// Adopt adds a job that an older format has stored, with its state and times as they are.
func (u *Unit) Adopt(row *driver.Job, links *Links) {
	job := u.edit(u.track(row, nil))
	job.edited = links
	job.Ticket = u.version
	for _, parent := range links.Parents {
		u.Put(driver.Record{RecordKey: LinkKey(parent.ID, job.ID)})
	}
}

// AdoptLog adds the log of an adopted job.
func (u *Unit) AdoptLog(job driver.ID, lines []LogLine) {
	u.assumeAbsent(logIndexKey(job))
	u.appendLog(job, lines)
}

// AdoptSetting adds a setting that an older format has stored.
func (u *Unit) AdoptSetting(setting Setting) {
	u.Put(driver.Record{RecordKey: setting.key(), Data: encode(setting)})
	u.Put(driver.Record{RecordKey: SettingsStamp})
}
