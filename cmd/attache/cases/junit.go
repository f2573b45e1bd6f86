package cases

import (
	"encoding/xml"
	"strings"
)

// Suite is the results of one file of cases.
type Suite struct {
	File    string   `json:"file"`
	Results []Result `json:"cases"`
	// Error is why the cases could not be run.
	Error string `json:"error,omitempty"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Seconds float64       `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
}

type junitMessage struct {
	Summary string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Cases    []junitCase `xml:"testcase"`
}

// JUnit returns the suites in the XML that CI systems read.
func JUnit(suites []Suite) ([]byte, error) {
	var report struct {
		XMLName xml.Name     `xml:"testsuites"`
		Suites  []junitSuite `xml:"testsuite"`
	}
	for _, suite := range suites {
		out := junitSuite{Name: suite.File}
		if suite.Error != "" {
			out.Errors, out.Cases = 1, []junitCase{{Name: "load", Class: suite.File, Error: message(suite.Error)}}
		}
		for _, result := range suite.Results {
			c := junitCase{Name: result.Name, Class: suite.File, Seconds: float64(result.Took.Milliseconds()) / 1000}
			if len(result.Failures) > 0 {
				c.Failure = message(strings.Join(result.Failures, "\n"))
				out.Failures++
			}
			out.Cases = append(out.Cases, c)
		}
		out.Tests = len(out.Cases)
		report.Suites = append(report.Suites, out)
	}
	encoded, err := xml.MarshalIndent(report, "", "  ")
	return append([]byte(xml.Header), append(encoded, '\n')...), err
}

func message(text string) *junitMessage {
	summary, _, _ := strings.Cut(text, "\n")
	return &junitMessage{summary, text}
}
