# One image for every role. docker-compose.yml gives each its command.
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/inbox \
 && /opt/inbox/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home inbox
COPY --from=build /opt/inbox /opt/inbox
WORKDIR /srv
COPY --chown=10001 gunicorn.conf.py wsgi.py ./
COPY --chown=10001 tasks tasks
ENV PATH=/opt/inbox/bin:$PATH
ENV PYTHONUNBUFFERED=1
# Mount the folder that holds inbox.toml and the handlers here.
ENV INBOX_CONFIG=/config/inbox.toml
# Secrets come as variables. A mounted .env is private to its owner on the host.
ENV PYTHON_DOTENV_DISABLED=1
# gunicorn listens here, on every interface.
ENV PORT=8000
USER 10001
EXPOSE 8000
CMD ["gunicorn", "wsgi:app"]
