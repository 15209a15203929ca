# Any glibc base with libstdc++, and Python 3.11 or later as `python3` with its venv module.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
ARG PIP_INDEX_URL
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# The dependencies come first, so that a change to the source does not fetch them again.
# Berth uses the kubernetes package only to log in, and its typed clients would be half of the image.
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv /opt/berth \
 && python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' > requirements.txt \
 && /opt/berth/bin/pip install --quiet --no-compile --only-binary :all: \
        --constraint constraints.txt --requirement requirements.txt \
 && rm -rf /opt/berth/lib/python3*/site-packages/kubernetes/aio \
 && find /opt/berth/lib/python3*/site-packages/numpy -type d -name tests -prune -exec rm -r {} + \
 && /opt/berth/bin/python -m compileall -q -j 0 -x '/kubernetes/client/(api|models)/' /opt/berth/lib
COPY README.md ./
COPY operator operator
RUN /opt/berth/bin/pip install --quiet --no-deps . \
 && /opt/berth/bin/pip uninstall --quiet --yes pip setuptools

FROM ${BASE}
COPY --from=build /opt/berth /opt/berth
ENV PATH=/opt/berth/bin:$PATH PYTHONUNBUFFERED=1
# Slim bases ship the standard library without bytecode, and a read-only container could never write it.
RUN python3 -c 'import berth.cli.main, berth.controller.admission.app, berth.controller.app, kubernetes.config, uvloop'
USER 65532:65532
ENTRYPOINT ["berth"]
CMD ["run"]
