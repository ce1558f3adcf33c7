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
extra_css: [docs/site/wide.css]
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
      - docs/install.md
      - docs/new-machine.md
      - docs/tutorial.md
      - docs/which-memory.md
  - Tasks:
      - docs/tasks/gpu-aware-program.md
      - docs/tasks/default-stream.md
      - docs/tasks/solver-loop.md
      - docs/tasks/reproducible-sums.md
      - docs/tasks/output-and-restart.md
      - docs/tasks/forgotten-sync.md
      - docs/tasks/slurm.md
  - Memory:
      - docs/memory.md
      - docs/moving-data.md
      - docs/allocators.md
  - MPI:
      - docs/mpi.md
      - docs/transports.md
      - docs/steps.md
      - docs/whole-fields.md
      - docs/patches-and-particles.md
  - twinmem-run:
      - docs/gpu-aware-mpi.md
      - docs/unmodified-programs.md
  - Finding faults:
      - docs/debugging.md
      - docs/check-mode.md
      - docs/profile.md
      - docs/report.md
  - Languages:
      - docs/c.md
      - docs/fortran.md
      - docs/python.md
      - docs/kokkos.md
      - docs/directives.md
  - Coming from:
      - docs/from/umpire.md
      - docs/from/chai.md
      - docs/from/rmm.md
      - docs/from/dualview.md
      - docs/from/amrex.md
  - Look up:
      - docs/site/reference.md
      - Fortran reference:
          - docs/fortran-reference.md
          - docs/fortran/arrays.md
          - docs/fortran/moving.md
          - docs/fortran/lookups.md
          - docs/fortran/streams.md
          - docs/fortran/owners.md
          - docs/fortran/runtime.md
          - docs/fortran/directives.md
          - docs/fortran/decomposition.md
          - docs/fortran/plans.md
          - docs/fortran/fields.md
          - docs/fortran/halos.md
          - docs/fortran/reductions.md
          - docs/fortran/redistributions.md
          - docs/fortran/messages.md
          - docs/fortran/particles.md
          - docs/fortran/constants.md
      - docs/site/python.md
      - docs/settings.md
      - docs/glossary.md
      - docs/performance.md
      - CHANGELOG.md
  - Develop:
      - CONTRIBUTING.md
      - docs/architecture.md
      - docs/testing.md
