#!/usr/bin/env bash
# Sets the four server models beside nginx with one worker, on a cached 8 KiB file over loopback.
# Usage: scripts/compare-nginx.sh [INORDER_BINARY]
# Needs Linux, two cores, nginx, wrk and curl. It starts and stops every server that it loads.
# Exit status: 0 every target is met, 1 one is missed or a server failed, 2 something is missing.
set -euo pipefail
export LC_ALL=C PATH="$PATH:/usr/sbin"

inorder=${1:-$(dirname "$0")/../target/release/inorder}
rounds=${ROUNDS:-3}
seconds=${RUN_SECONDS:-2}
models=(threads pool event-loop staged)

refuse() { echo "error: $*" >&2; exit 2; }
for tool in nginx wrk curl taskset; do
    command -v "$tool" >/dev/null || refuse "$tool is not installed"
done
[[ -x $inorder ]] || refuse "$inorder is not a program: run cargo build --release --features server"
[[ $rounds$seconds =~ ^[0-9]+$ && $rounds -gt 0 && $seconds -gt 0 ]] || refuse "ROUNDS and RUN_SECONDS are whole numbers above 0"
ulimit -Sn hard
[[ $(ulimit -n) -ge 2048 ]] || refuse "1,024 connections need more descriptors: raise ulimit -Hn"

# nginx has one worker, so every server gets one core, and wrk gets another.
mapfile -t cores < <(taskset -cp $$ | sed 's/.*: //' | tr , '\n' | awk -F- '{ for (c = $1; c <= $NF; c++) print c }')
((${#cores[@]} > 1)) || refuse "it takes two cores"
server_core=${cores[0]} client_core=${cores[-1]}

work=$(mktemp -d)
pid=
stop() { [[ -z $pid ]] || { kill "$pid" 2>/dev/null || true; wait "$pid" || true; }; pid=; }
trap 'stop; rm -rf "$work"' EXIT
mkdir "$work/site"
head -c 8192 /dev/urandom >"$work/site/file"

# Sets pid and url. The url is used only once this server is known to hold the port.
start() {
    local name=$1 port=0
    shift
    rm -f "$work/up"
    if [[ $name == nginx ]]; then
        # nginx cannot choose a port, so it takes the one that the system last gave a model.
        port=${url##*:} port=${port%/}
        cat >"$work/nginx.conf" <<EOF
daemon off;
master_process off;
pid up;
events { worker_connections 2048; }
http {
    access_log off;
    sendfile ${SENDFILE:-off};
    tcp_nopush on;
    open_file_cache max=16;
    keepalive_requests 1000000000;
    $(printf '%s_temp_path temp; ' client_body proxy fastcgi uwsgi scgi)
    server { listen 127.0.0.1:$port backlog=4096; root site; }
}
EOF
        taskset -c "$server_core" nginx -p "$work" -c nginx.conf -e stderr 2>"$work/log" &
    else
        taskset -c "$server_core" "$inorder" serve "$work/site" --model "$name" --listen "127.0.0.1:$port" "$@" >"$work/up" 2>"$work/log" &
    fi
    pid=$!
    until [[ -s $work/up ]]; do
        kill -0 "$pid" 2>/dev/null || { echo "error: $name did not start: $(<"$work/log")" >&2; exit 1; }
        sleep 0.02
    done
    [[ $name == nginx ]] || url=$(<"$work/up")
    curl -qfsS --noproxy '*' "${url}file" | cmp - "$work/site/file"
}

# Prints requests a second, failed requests and socket errors, and the server's µs of CPU a request.
load() {
    local before after
    ticks() { awk '{ print $14 + $15 }' "/proc/$pid/stat"; }
    before=$(ticks)
    taskset -c "$client_core" wrk -t1 -c"$1" -d"${seconds}s" "$url$2" >"$work/wrk"
    after=$(ticks)
    tr -d , <"$work/wrk" | awk -v ticks=$((after - before)) -v hz="$(getconf CLK_TCK)" '
        /requests in/ { requests = $1 }
        /Socket errors/ { errors += $4 + $6 + $8 + $10 }
        /Non-2xx/ { errors += $NF }
        /Requests\/sec/ { print $2, errors + 0, ticks * 1e6 / hz / requests }'
}

# The median of a column of a file.
median() { awk -v c="$2" '{ print $c }' "$work/$1" | sort -g | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'; }

missed=0
# Prints a line, and whether the awk condition on x holds.
judge() {
    if awk -v x="$2" "BEGIN { exit !($3) }"; then echo "$1  met"; else echo "$1  MISSED"; missed=1; fi
}
ratio() { awk -v a="$1" -v b="$2" 'BEGIN { printf "%.2f", a / b }'; }

# Prints the throughput that the project's own generator gets from a model.
generate() {
    cat >"$work/own.toml" <<EOF
format = 1
trial = "web"
repeats = 1
fixed = { model = "$1", clients = 64, files = 1, size_spread = 0, duration = "${seconds}s" }
EOF
    rm -rf "$work/out"
    taskset -c "$server_core,$client_core" "$inorder" run "$work/own.toml" --out "$work/out" >"$work/log" 2>&1 || { cat "$work/log" >&2; exit 1; }
    sed -E 's/.*"throughput":([0-9.e+]+).*/\1/' "$work/out/own/runs.jsonl"
}

for ((round = 1; round <= rounds; round++)); do
    echo "round $round of $rounds" >&2
    for name in "${models[@]}" nginx; do
        start "$name"
        load 64 file >>"$work/$name.64"
        [[ $name != event-loop && $name != staged ]] || load 1024 file >>"$work/$name.1024"
        stop
        [[ $name == nginx ]] || generate "$name" >>"$work/$name.own"
    done
done

echo "curl got the file's bytes from every server. Medians of $rounds rounds of $seconds s follow."
printf '\n%s\n%-11s %11s %14s %9s %7s\n' "wrk, 64 connections" server requests/s "CPU us/request" "of nginx" target
nginx_rate=$(median nginx.64 1)
printf '%-11s %11.0f %14.1f\n' nginx "$nginx_rate" "$(median nginx.64 3)"
for name in "${models[@]}"; do
    target=0.80
    [[ $name != threads && $name != pool ]] || target=0.60
    rate=$(median "$name.64" 1) share=$(ratio "$rate" "$nginx_rate")
    judge "$(printf '%-11s %11.0f %14.1f %9s %7s' "$name" "$rate" "$(median "$name.64" 3)" "$share" "$target")" "$rate" "x >= $target * $nginx_rate"
done

printf '\n%s\n%-11s %11s %14s\n' "wrk, 1,024 connections" server requests/s errors
for name in event-loop staged; do
    errors=$(awk '{ sum += $2 } END { print sum }' "$work/$name.1024")
    judge "$(printf '%-11s %11.0f %14s' "$name" "$(median "$name.1024" 1)" "$errors")" "$errors" "x == 0"
done

printf '\n%s\n%-11s %11s %14s\n' "inorder's generator, 64 connections; it should be within 15% of wrk" server requests/s "of wrk"
for name in "${models[@]}"; do
    rate=$(median "$name.own" 1) share=$(ratio "$rate" "$(median "$name.64" 1)")
    judge "$(printf '%-11s %11.0f %14s' "$name" "$rate" "$share")" "$share" "x >= 0.85 && x <= 1.15"
done

errors=$(cat "$work"/*.64 | awk '{ sum += $2 } END { print sum }')
echo
judge "errors at 64 connections: $errors" "$errors" "x == 0"
exit "$missed"
