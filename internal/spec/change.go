package spec

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// AddFaults adds those of more whose field has no fault yet: a value that cannot be read has no other faults.
func AddFaults(faults field.ErrorList, more ...*field.Error) field.ErrorList {
	for _, fault := range more {
		if !slices.ContainsFunc(faults, func(known *field.Error) bool { return strings.HasPrefix(known.Field, fault.Field) }) {
			faults = append(faults, fault)
		}
	}
	return faults
}

// FitsData refuses what the volumes made for last cannot serve.
func (s Spec) FitsData(last Spec) field.ErrorList {
	path := field.NewPath("spec")
	var errs field.ErrorList
	refuse := func(path *field.Path, format string, args ...any) {
		errs = append(errs, field.Forbidden(path, fmt.Sprintf(format, args...)))
	}
	if s.Engine == nil || s.Engine.Name != last.Engine.Name {
		refuse(path.Child("engine"), "the data is %s's, and an engine cannot be changed; keep %q, or make a Database of another name",
			last.Engine.DisplayName, last.Engine.Name)
	} else if s.Series != last.Series {
		refuse(path.Child("version"), "the data is of %s %s, and Ballast cannot change the major version yet; keep %q",
			last.Engine.DisplayName, last.Series, last.Version)
	}
	switch s.Size.Cmp(last.Size) {
	case -1:
		refuse(path.Child("storage", "size"), "a volume cannot shrink; keep %s, or move the data to a new Database", &last.Size)
	case 1:
		refuse(path.Child("storage", "size"), "Ballast cannot grow volumes yet; keep %s", &last.Size)
	}
	if s.ClassName != last.ClassName {
		refuse(path.Child("storage", "className"), "a volume cannot change its class; keep %q, or move the data to a new Database", last.ClassName)
	}
	return errs
}

// FitsPods refuses another image than running pods have.
func (s Spec) FitsPods(last Spec) field.ErrorList {
	var errs field.ErrorList
	for _, change := range []struct {
		field   string
		changed bool
	}{
		{"version", s.Series == last.Series && s.Version != last.Version},
		{"image", s.Image != last.Image},
	} {
		if change.changed {
			errs = append(errs, field.Forbidden(field.NewPath("spec", change.field), "Ballast cannot change this on running pods yet; "+
				"undo the edit, or delete the Database with deletionPolicy Retain and apply it again, which keeps the data"))
		}
	}
	return errs
}
