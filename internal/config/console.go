package config

// Console turns on the pages that show and try what is served.
type Console struct {
	Pos       Pos
	Operators []Principal `key:"operators" doc:"The users who also see everyone's calls, the health and who may use what. Default: nobody."`
}

// HasConsole reports whether the console is served, by the file's wish or the command line's.
func (e *Endpoint) HasConsole() bool { return e.Console != nil || e.LocalConsole }

func (c *Checker) console(e *Endpoint) {
	if e.SignIn() == nil && (e.Auth == nil || !c.Attempted(e.Auth.Pos, "sign_in")) {
		c.Errorf(e.Console.Pos, "console needs auth.sign_in; on your own machine, leave it out and use `attache run --console`")
	}
	for _, selector := range e.Console.Operators {
		for _, field := range selector {
			if name := field.Key.Value; len(field.Value) == 0 || name == "peer" {
				c.Errorf(field.Key.Pos, "%q would match nobody: an operator is selected by sub, scope or the value of a claim", name)
			}
		}
	}
}
