package sidecar

import "github.com/asapd/asapd/internal/source/prom"

// Profile returns what is known of the upstream, and whether it has been probed yet.
func (s *Sidecar) Profile() (prom.Profile, bool) {
	v := s.view.Load()
	return v.profile, v.setting != nil
}
