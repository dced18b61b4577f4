site_name: Vyre
strict: true
use_directory_urls: false  # So that the site also opens from a folder.
hooks: [scripts/site_pages.py]

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          # The source is read and never imported, so the site builds without Vyre or CuPy.
          paths:
            - vyre_core/src
            - vyre_cuda/src
            - vyre_dask/src
            - conformance/src
            - vyre_algorithms/src
            - vyre_autodiff/src
          options:
            allow_inspection: false
            docstring_style: null
            extensions: [scripts/site_docstrings.py]
            filters: public
            group_by_category: false  # Or a hundred operators would come before `Backend`.
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

# Paths start at the root of the repository: scripts/site_pages.py says why.
not_in_nav: |
  /LICENSE
  /examples/
nav:
  - Home: README.md
  - docs/index.md
  - docs/install.md
  - docs/tutorial.md
  - docs/gallery.md
  - docs/migrating.md
  - Writing programs:
      - docs/language.md
      - docs/launching.md
      - docs/types.md
      - docs/errors.md
      - docs/values.md
      - docs/maths.md
      - docs/random.md
      - docs/arrays.md
      - docs/protocol.md
      - docs/loops.md
      - docs/sums.md
      - docs/gradients.md
      - docs/optimiser.md
      - docs/tiling.md
      - docs/sharing.md
      - docs/programs.md
      - docs/semantics.md
  - Checking them:
      - docs/checker.md
      - docs/testing.md
      - docs/jobs.md
  - Devices:
      - docs/cpu.md
      - docs/cuda.md
      - docs/hand-written.md
      - docs/opencl.md
      - docs/clusters.md
      - docs/performance.md
  - Algorithms:
      - docs/primitives.md
      - docs/graphs.md
      - docs/graph-files.md
      - docs/egraphs.md
  - Extending Vyre:
      - docs/plugins.md
      - docs/conformance.md
      - docs/lowering.md
      - docs/architecture.md
      - CONTRIBUTING.md
  - CHANGELOG.md
  - API reference:
      - docs/api/core.md
      - docs/api/plugin.md
      - docs/api/cuda.md
      - docs/api/dask.md
      - docs/api/conformance.md
      - docs/api/algorithms.md
      - docs/api/autodiff.md
