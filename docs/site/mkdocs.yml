# dev-scripts/docs gathers the pages in build/docs/pages, where they lie as in the repository.
site_name: twinmem
docs_dir: ../../build/docs/pages
site_dir: ../../build/docs/site
use_directory_urls: false
strict: true
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: /source/

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy, search.highlight]
markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight, {toc: {permalink: true, toc_depth: 3}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../../bindings/python]
          options:
            allow_inspection: false
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - README.md
  - Start:
      - docs/tutorial.md
      - docs/gpu-aware-mpi.md
      - docs/unmodified-programs.md
      - docs/new-machine.md
      - docs/glossary.md
  - Tasks:
      - docs/memory.md
      - docs/allocators.md
      - docs/moving-data.md
      - docs/kokkos.md
      - docs/mpi.md
      - docs/patches-and-particles.md
      - docs/whole-fields.md
      - docs/steps.md
      - docs/debugging.md
      - docs/check-mode.md
      - docs/profile.md
      - docs/report.md
  - Languages:
      - docs/c-and-fortran.md
      - docs/directives.md
      - docs/python.md
  - Coming from:
      - docs/from/umpire.md
      - docs/from/chai.md
      - docs/from/rmm.md
      - docs/from/dualview.md
      - docs/from/amrex.md
  - Look up:
      - docs/site/reference.md
      - docs/site/python.md
      - docs/settings.md
      - docs/performance.md
      - CHANGELOG.md
  - Develop:
      - CONTRIBUTING.md
      - docs/architecture.md
      - docs/testing.md
