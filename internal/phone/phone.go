// Package phone reads phone numbers as people and spreadsheets write them.
package phone

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/nyaruka/phonenumbers"
)

var (
	exponent = regexp.MustCompile(`^\+?\d([.,]\d+)?[eE]\+?\d+$`)
	// The library would also spell letters into digits, and skip other text.
	numberText = regexp.MustCompile(`^(?:tel:|')?[+＋\p{Nd}\p{Zs}\p{Pd}\p{Cf}()（）./]+$`)
)

// Normal returns a number in E.164 form. A region, such as "GB", lets it be national.
func Normal(text, region string) (string, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return "", errors.New("is missing")
	}
	if exponent.MatchString(text) {
		return "", fmt.Errorf("is %q: a spreadsheet has rounded the number; format the column as text and enter it again", text)
	}
	number, err := phonenumbers.Parse(text, region)
	if errors.Is(err, phonenumbers.ErrInvalidCountryCode) && region == "" && !strings.Contains(text, "+") {
		return "", fmt.Errorf("is %.40q, want it to begin with + and a country code; for national numbers in a sheet, give --region", text)
	}
	if err != nil || !numberText.MatchString(text) || !phonenumbers.IsValidNumber(number) {
		return "", fmt.Errorf("is %.40q, which is not a valid phone number", text)
	}
	return phonenumbers.Format(number, phonenumbers.E164), nil
}

// CheckRegion reports whether national numbers can be read for a region.
func CheckRegion(region string) error {
	if region != "" && phonenumbers.GetCountryCodeForRegion(region) == 0 {
		return fmt.Errorf("is %q, want a two-letter country code such as US or CN", region)
	}
	return nil
}
