// Package fill makes a field's text from a template and a row. Whatever the row
// holds stays text in the result.
package fill

import (
	"errors"
	htmltemplate "html/template"
	"io"
	"strings"
	"text/template"
	"text/template/parse"
)

const maxOutput = 1 << 20

// Kind is the language of a template's text.
type Kind int

// Values are escaped for each kind but Text.
const (
	Text Kind = iota
	HTML
	URL
	JSON
)

// Template is a Go template over a row's columns.
type Template struct {
	// Fields lists the columns that it names, as it spells them.
	Fields  []string
	execute func(io.Writer, any) error
}

// html/template drops comments, but Outlook's layout is in conditional ones.
var conditionals = strings.NewReplacer("<!--[", `{{raw "<!--["}}`, "<!--<![", `{{raw "<!--<!["}}`, "<![", `{{raw "<!["}}`, "<!-->", `{{raw "<!-->"}}`)

// Parse reads a template. In it, {{raw .column}} is not escaped.
func Parse(name, text string, kind Kind) (*Template, error) {
	parsed, err := template.New(name).Option("missingkey=error").Funcs(functions).Parse(text)
	if err != nil {
		return nil, err
	}
	t := &Template{execute: parsed.Execute}
	for _, part := range parsed.Templates() {
		walk(part.Root, t.noteField)
		escape(part.Tree, kind)
	}
	if kind == HTML {
		page, err := htmltemplate.New(name).Option("missingkey=error").Funcs(htmltemplate.FuncMap{
			"raw": func(text string) htmltemplate.HTML { return htmltemplate.HTML(text) }, //nolint:gosec // The author asks for it.
		}).Parse(conditionals.Replace(text))
		if err != nil {
			return nil, err
		}
		t.execute = page.Execute
	}
	return t, nil
}

func (t *Template) noteField(node parse.Node) {
	switch node := node.(type) {
	case *parse.FieldNode:
		t.Fields = append(t.Fields, node.Ident[0])
	case *parse.VariableNode:
		if node.Ident[0] == "$" && len(node.Ident) > 1 {
			t.Fields = append(t.Fields, node.Ident[1])
		}
	case *parse.CommandNode:
		if name, ok := node.Args[len(node.Args)-1].(*parse.StringNode); ok && node.Args[0].String() == "index" {
			t.Fields = append(t.Fields, name.Text)
		}
	}
}

// walk visits nodes in the order of the text.
func walk(node parse.Node, visit func(parse.Node)) {
	visit(node)
	var children []parse.Node
	switch node := node.(type) {
	case *parse.ListNode:
		if node != nil {
			children = node.Nodes
		}
	case *parse.ActionNode:
		children = []parse.Node{node.Pipe}
	case *parse.PipeNode:
		for _, command := range node.Cmds {
			children = append(children, command)
		}
	case *parse.CommandNode:
		children = node.Args
	case *parse.IfNode:
		children = []parse.Node{node.Pipe, node.List, node.ElseList}
	case *parse.WithNode:
		children = []parse.Node{node.Pipe, node.List, node.ElseList}
	case *parse.RangeNode:
		children = []parse.Node{node.Pipe, node.List, node.ElseList}
	}
	for _, child := range children {
		walk(child, visit)
	}
}

// Fill runs the template on a row that has each of its Fields.
func (t *Template) Fill(row map[string]string) (string, error) {
	var out bounded
	err := t.execute(&out, row)
	return out.text.String(), err
}

type bounded struct{ text strings.Builder }

func (b *bounded) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxOutput {
		return 0, errors.New("gives over 1 MiB of text")
	}
	return b.text.Write(p)
}
