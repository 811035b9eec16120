version: v2
clean: true
plugins:
  - local: protoc-gen-es
    out: lib/gen
    opt: [target=ts, import_extension=ts, erasable_syntax=true]
