# One container, on SQLite. docs/deploy.md is the guide.
name: janitor

services:
  janitor:
    image: ${JANITOR_IMAGE:-janitor}
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        TOOLCHAINS: ${TOOLCHAINS:-}
    env_file:
      - {path: .env, required: false}
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - state:/var/lib/janitor
    restart: unless-stopped
    stop_grace_period: 60s
    read_only: true
    tmpfs:
      - /tmp:exec,mode=1777
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges
      # What the sandbox needs: its system calls, its mounts, and a /proc of its own.
      - seccomp=seccomp.json
      - apparmor=janitor
      - systempaths=unconfined

volumes:
  state:
