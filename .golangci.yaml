version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - durationcheck
    - errchkjson
    - errname
    - errorlint
    - exhaustive
    - fatcontext
    - gochecknoinits
    - gocognit
    - gocritic
    - godot
    - gosec
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - predeclared
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 25
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    gosec:
      excludes:
        - G104 # errcheck's job
        - G115 # sizes and times are checked for range where they come in
        - G204 # only test helpers start processes
        - G304 # opening the files that users name is the point
    depguard:
      rules:
        lua:
          files: ["**/lua/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        store:
          files: ["**/internal/store/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/redis/go-redis/v9, github.com/spillway-queue/spillway/lua]
        shaper: # what every user links
          files: ["**/shaper/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/evanphx/json-patch/v5
            - github.com/hibiken/asynq
            - github.com/redis/go-redis/v9
            - github.com/rs/xid
            - github.com/spillway-queue/spillway/internal/decode
            - github.com/spillway-queue/spillway/internal/inline
            - github.com/spillway-queue/spillway/internal/store
        payloads:
          files: ["**/jobs/*.go", "!$test"]
          deny:
            - { pkg: github.com/spillway-queue/spillway/jobs/, desc: users link only the senders that they use }
        above-the-store:
          files: ["**/jobs/**", "**/cmd/**", "**/internal/api/*.go", "**/internal/config/*.go", "**/internal/jobfile/*.go", "!$test"]
          deny:
            - { pkg: github.com/spillway-queue/spillway/internal/store, desc: go through shaper }
            - { pkg: github.com/spillway-queue/spillway/internal/redistest, desc: it is for tests }
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go # tests hold made-up secrets, seeded randomness and their own servers
        linters: [gosec]

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/spillway-queue/spillway]
