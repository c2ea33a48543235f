# What `make demo` shows: a faulty script is checked, and a sound one is run.
set -eu
cd "$(dirname "$0")"

echo '$ ndscript check faulty.py'
ndscript check faulty.py || [ $? -eq 1 ]

echo
echo '$ ndscript inspect nms.py'
ndscript inspect nms.py

echo
echo '$ ndscript run nms.py threshold=0.5'
ndscript run nms.py threshold=0.5
