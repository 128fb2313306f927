# `make demo` and `make test` need nothing run before them.
BIN := .venv/bin
# The interpreter of a new .venv. Without it, uv finds one.
PYTHON :=
INSTALL_FLAGS :=
# Tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE
PARALLEL := --numprocesses 2 --dist loadfile --no-loadscope-reorder
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
INSTALL := $(UV) pip install --quiet --python .venv --constraint constraints.txt $(INSTALL_FLAGS)
# The twin renders through EGL, in software where there is no GPU.
RENDERING := libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libopengl0
# A thousand kills take ten minutes, and measure no speed.
BENCHMARKS := $(filter-out __init__ kills,$(basename $(notdir $(wildcard benchmarks/*.py))))
SCREENSHOTS := $(filter-out saving,$(basename $(notdir $(wildcard scripts/screenshots/*.py))))

.PHONY: demo test test-main test-real-time check lint bench screenshots setup system-packages pins

demo: .venv/.base
	@scripts/system-packages $(RENDERING)
	$(BIN)/proctor demo

# These tests and those of ROS mostly wait on the clock, so they run beside the rest, and ahead of them.
REAL_TIME := tests/console tests/collection tests/robot/live

test: setup
	@$(MAKE) --no-print-directory --jobs 2 test-main test-real-time

test-main:
	nice -n 5 $(BIN)/pytest $(PARALLEL) --durations 15 $(REAL_TIME:%=--ignore=%)

# The output is held back, so that it does not mix with the other half's.
test-real-time:
	@status=0; ros=$$(.venv-ros/bin/python -m pytest tests/robot/ros 2>&1) || status=1; \
	rest=$$($(BIN)/pytest --durations 5 $(REAL_TIME) 2>&1) || status=1; \
	printf '\n%s\n\n%s\n' "$$ros" "$$rest"; exit $$status

check: lint
	$(BIN)/pytest $(PARALLEL) -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: setup
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

screenshots: setup
	set -e; for name in $(SCREENSHOTS); do $(BIN)/python -m scripts.screenshots.$$name; done

setup: .venv/.everything .venv-ros/.ready system-packages

# Firefox plays H.264 through libavcodec, whose -dev package has the same name in every release.
system-packages: | $(UV)
	@scripts/system-packages $(RENDERING) chromium firefox-esr libavcodec-dev \
		gcc libc6-dev libusb-1.0-0 poppler-utils

pins: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --group dev --group ros --universal \
		--no-header --no-annotate --output-file constraints.txt

.venv/.base: pyproject.toml constraints.txt | .venv/pyvenv.cfg $(UV)
	$(INSTALL) --editable .
	@touch $@

.venv/.everything: pyproject.toml constraints.txt | .venv/pyvenv.cfg $(UV)
	$(INSTALL) --editable ".[bags,cameras,gsplat,hub,lerobot,ray,similarity,so101,splat,vlm,wandb]" --group dev
	@touch $@ .venv/.base

# These wheels re-execute every Python process in their environment, so they get one that borrows from .venv.
.venv-ros/.ready: pyproject.toml constraints.txt | .venv/pyvenv.cfg $(UV)
	$(UV) venv --quiet --allow-existing --python .venv .venv-ros
	$(UV) pip install --quiet --python .venv-ros --constraint constraints.txt $(INSTALL_FLAGS) --group ros
	$(BIN)/python -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
		> $$(echo .venv-ros/lib/python*/site-packages)/shared.pth
	@touch $@

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet $(PYTHON:%=--python %) .venv

.tools/uv/bin/uv:
	python3 -m venv .tools/uv || { scripts/system-packages python3-venv && python3 -m venv .tools/uv; }
	.tools/uv/bin/pip install --quiet uv
