# A tool reads its arguments as JSON on standard input, and prints its result.
# This one takes {"expression": "14 * 23"}. Yours can be in any language.

# Only digits and operators get through, so the model can't make awk do anything but arithmetic.
expression=$(tr -d '\n' | sed -n 's|.*"expression" *: *"\([0-9 .()*/+-]*\)".*|\1|p')
if [ -z "$expression" ]; then
  echo "give an expression of numbers and + - * / ( )" >&2
  exit 1
fi
awk "BEGIN { printf \"%.12g\", ($expression) }"
