"""Credentials that their place gives away, and ordinary text that has the same look."""

import base64
import json

import pytest

from otel_traj.redaction import Redactor
from support.secrets import noise

REDACTORS, MARK = (Redactor(), Redactor(with_re2=False)), "[REDACTED:secret]"
ENCODINGS = [
    str,
    lambda text: f"$ cat notes\n{text}\n$ exit",
    lambda text: json.dumps({"command": text}),
    lambda text: json.dumps([json.dumps({"out": f"ok\n{text}\n"})]),
    lambda text: "It said " + json.dumps(json.dumps(text)),
]
CHOSEN = ["Tr0ub" + "4dor3", "hunter" + "22", "Summer" + "2024!", "p@5s" + "W0rd#x", "SuperSecret" + "1"]
WORDS = "correct" + "horsebattery"
RANDOM = [noise(32), noise(40, "0123456789abcdef"), noise(30) + "%2B" + noise(9) + "%3D"]

# Whatever stands here is a password, even a word.
PASSWORD_PLACES = r"""
mysql -u root -pVALUE prod
mysqldump --single-transaction -h db -uapp -p'VALUE' shop > shop.sql
docker exec db mariadb -uroot -p"VALUE" -e "select 1"
mysqladmin -u root password VALUE
curl -u admin:VALUE https://ci.internal/api
curl -sS -H 'Accept: text/plain; q=1' -d '{"a": "b"}' --user 'ann@shop.io:VALUE' https://ci.internal
curl https://ci.internal/api \⏎  -X POST \⏎  -su "admin:VALUE"
curl -u admin:'VALUE' ci
http -a ann:VALUE ci.internal
wget --http-password=VALUE ci.internal
sshpass -p VALUE ssh -p 2222 db1
sshpass -p'VALUE' scp a db1:
docker login -u ci -p VALUE
helm registry login r.internal -u ci -p VALUE && docker run -p 8080:80 app
az login --service-principal -u app -p VALUE --tenant shop
mongosh mongodb://db/shop -u app -p VALUE
redis-cli -h cache -a VALUE ping
redis-server --requirepass VALUE
sqlcmd -S db -U sa -P VALUE
ldapsearch -x -D cn=admin -w VALUE
zip -r -P VALUE a.zip docs
7z x a.7z -pVALUE
smbclient //files/share -U ann%VALUE
openssl pkcs12 -export -in a.pem -passout pass:VALUE
keytool -list -storepass VALUE
ssh-keygen -t ed25519 -N 'VALUE'
htpasswd -bc .htpasswd ann VALUE
htpasswd -nbB ann VALUE
rabbitmqctl add_user app VALUE
net user ann VALUE /add
deploy --password VALUE --yes
deploy --db-pass=VALUE
New-Thing -AdminPassword "VALUE"
ConvertTo-SecureString "VALUE" -AsPlainText -Force
echo VALUE | sudo -S reboot
echo 'VALUE' | docker login -u ci --password-stdin
echo "ann:VALUE" | sudo chpasswd
npm config set _password VALUE
127.0.0.1:6379> AUTH VALUE
["mysql", "-u", "root", "-pVALUE"]
{"command": "docker", "args": ["login", "-u", "ci", "-p", "VALUE"]}
{"argv": ["curl", "-u", "admin:VALUE", "ci"]}
run(['sshpass', '-p', 'VALUE', 'ssh', 'db1'])
["deploy", "--password", "VALUE"]
mysql -e "SELECT 1; show tables" -pVALUE
helm install db --set auth.rootPassword=VALUE --wait
java -Dssl.keyStorePassword=VALUE -jar a.jar
nmcli dev wifi connect 'At home' password VALUE
xfreerdp /u:ann /p:VALUE /v:desk
vault login VALUE
sudo -S ls <<< "VALUE"
ALTER USER app PASSWORD $$VALUE$$;
psql -c 'ALTER USER app PASSWORD '\''VALUE'\'';'
INSERT INTO users (id, name, password, role) values (1, 'Lee, Ann', 'VALUE', 'admin');
INSERT INTO users (name, password) values ('O''Hara', NULL),⏎  (upper('bo'), 'VALUE'), ('cy', '');
INSERT INTO t (a, b, c, d, e, f, g, `password`) values (1, 2, now(), 4, 5, 6, 7, 'VALUE');
INSERT INTO t ([password], a, b, c, d, e, f, g, h, i) values (N'VALUE', 'a teapot', 2, 3, 4, 5, 6, 7, 8, 9);
cypher-shell -u neo4j -p VALUE
snmpwalk -v3 -u mon -a SHA -A VALUE switch1
mc alias set local http://minio:9000 ann VALUE
NEO4J_AUTH=neo4j/VALUE
POSTGRES_PASSWORD: ${DB_PASSWORD:-VALUE}
'password' => env('DB_PASSWORD', 'VALUE'),
storePassword 'VALUE'
mysqli_connect("db", "root", "VALUE", "shop");
DriverManager.getConnection(url, "app", "VALUE");
const password: string = "VALUE";
<property name="password"><value>VALUE</value></property>
{"selector": "form input[type=password]:last-child", "text": "VALUE"}
{"form": {"user[password]": "VALUE"}}
CREATE USER app WITH PASSWORD 'VALUE';
alter role app with login encrypted password 'VALUE';
CREATE USER 'app'@'%' IDENTIFIED BY 'VALUE';
ALTER USER app IDENTIFIED WITH mysql_native_password BY 'VALUE';
create user app identified by "VALUE";
CREATE LOGIN app WITH PASSWORD = N'VALUE';
SET PASSWORD FOR 'app'@'%' = PASSWORD('VALUE');
SET PASSWORD FOR app = 'VALUE';
UPDATE users SET hash = crypt('VALUE', gen_salt('bf'));
Server=db;Uid=sa;Pwd=VALUE;
Data Source=db; User ID=sa; Password=VALUE; Encrypt=true
Password=VALUE;User ID=sa
host=db user=app password=VALUE dbname=shop
jdbc:postgresql://db/shop?user=app&password=VALUE&ssl=true
cache:6380,password=VALUE,ssl=True
app:VALUE@tcp(db:3306)/shop
machine api.internal login ci password VALUE
machine api.internal⏎  login ci⏎  password VALUE
db1:5432:prod:app:VALUE
*:*:*:postgres:VALUE
echo "db.shop.internal:7001:*:app:VALUE" >> ~/.pgpass
requirepass VALUE
database:⏎  password: VALUE
database:⏎  password: VALUE # ours⏎  user: app
db:⏎  password: |⏎    VALUE
[client]⏎password = VALUE
spring.datasource.password=VALUE
    12⇥  adminPassword: VALUE
<password>VALUE</password>
<wsse:Password Type="text">VALUE</wsse:Password>
<db.password><![CDATA[VALUE]]></db.password>
<add key="ClearTextPassword" value="VALUE" />
<property name="hibernate.connection.password">VALUE</property>
<name>javax.jdo.option.ConnectionPassword</name>⏎  <value>VALUE</value>
<key>Password</key><string>VALUE</string>
<input type="password" id="p" value="VALUE">
define('DB_PASSWORD', 'VALUE');
get(url, auth=("ann", "VALUE"))
smtp.login("ann@shop.io", "VALUE")
{"selector": "#password", "text": "VALUE"}
{"text": "VALUE", "selector": "input[type=\"password\"]"}
{"element": "Password input field", "ref": "e12", "text": "VALUE", "submit": true}
{"fields": [{"name": "User", "value": "ann-lee"}, {"name": "Password", "type": "textbox", "value": "VALUE"}]}
{⏎  "field": "confirm_password",⏎  "value": "VALUE"⏎}
{'action': 'fill', 'css_selector': 'input[name=passwd]', 'value': 'VALUE'}
{"ParameterKey": "DBPassword", "ParameterValue": "VALUE"}
await page.fill('#login-password', 'VALUE');
page.getByRole('textbox', { name: 'Password' }).fill('VALUE')
driver.find_element(By.ID, "password").send_keys("VALUE")
- textbox "Password" [ref=e5]: VALUE
"""
# A word here is something else as often.
CHOSEN_PLACES = r"""
REGISTRY_PASS=VALUE
db.createUser({user: "app", pwd: "VALUE"})
{"user": "app", "pass": "VALUE"}
auth:⏎  secret: VALUE
psk="VALUE"
My password is VALUE, thanks.
{"auth": ["ann", "VALUE"]}
{"auth": "ann:VALUE"}
ENV DB_PASSWORD VALUE
user ann⏎password VALUE
connect(user=ann, password=VALUE)
"""
RANDOM_PLACES = r"""
Cookie: theme=dark; sid=VALUE; lang=en
< set-cookie: __Host-id=VALUE; Path=/; Expires=Wed, 21 Oct 2026 07:28:00 GMT; HttpOnly
curl -b 'lang=en; remember=VALUE' shop
curl --cookie id=VALUE shop
{"headers": {"Cookie": "a=1; user=VALUE"}}
{"set-cookie": ["a=1; Path=/", "user=VALUE; Secure"]}
{"name": "Cookie", "value": "user=VALUE"}
get(url, cookies={'user': 'VALUE'})
<RequestsCookieJar[<Cookie user=VALUE for shop.io/>]>
driver.add_cookie({"name": "user", "value": "VALUE"})
{"cookies": [{"name": "lang", "value": "en"}, {"name": "user", "value": "VALUE"}]}
session.cookies.set("user", "VALUE")
document.cookie = "user=VALUE"
[{"name": "li_at", "value": "VALUE", "domain": ".shop.io", "httpOnly": true}]
.shop.io⇥TRUE⇥/⇥TRUE⇥1790000000⇥user⇥VALUE
https://shop.io/cart;JSESSIONID=VALUE
Authorization: ApiKey VALUE
{"Authorization": "VALUE"}
Proxy-Authorization: Negotiate VALUE
x-functions-key: VALUE
https://a.blob.example/c/f?sv=2024&sig=VALUE&sp=r
https://b.s3.example/f?X-Amz-Expires=60&X-Amz-Signature=VALUE
https://cdn.example/f?Expires=1&amp;Signature=VALUE&amp;Key-Pair-Id=K2
https://fn.example/api/run?code=VALUE
["deploy", "--token", "VALUE"]
"""


def lines(block):
    return [line.replace("⏎", "\n").replace("⇥", "\t") for line in block.strip("\n").split("\n")]


def encoded(text):
    return base64.b64encode(text.encode()).decode()


CASES = [
    *((form, [*CHOSEN, WORDS]) for form in lines(PASSWORD_PLACES)),
    *((form, CHOSEN) for form in lines(CHOSEN_PLACES)),
    *((form, RANDOM) for form in lines(RANDOM_PLACES)),
    ("GITHUB_TOKEN=VALUE", ["Zk3x" + "9Qw1Lp"]),
    ("sqlplus scott/VALUE@db", [CHOSEN[0], WORDS]),
    ("ALTER USER app IDENTIFIED BY VALUE;", [CHOSEN[0], WORDS]),
    ("Driver={SQL Server};UID=sa;PWD=VALUE;", ["{a;b" + "1c}"]),
    ("mysql -p'VALUE' shop", ["a b&c" + "(1)", "1234"]),
    ('{"password": "VALUE"}', ["correct horse " + "battery staple"]),
    ("passphrase: 'VALUE'", ["correct horse " + "battery staple"]),
    ('{"auths": {"r.io": {"auth": "VALUE"}}}', [encoded("ci:" + WORDS)]),
    ("_auth=VALUE", [encoded("ci:" + WORDS)]),
    ("client-key-data: VALUE", [encoded("-----BEGIN RSA PRIVATE " + f"KEY-----\n{noise(64)}")]),
    (".dockerconfigjson: VALUE", [encoded(json.dumps({"auths": {"r.io": {"password": WORDS}}}))]),
    ("data:\n  password: VALUE", [encoded(WORDS), encoded(CHOSEN[0])]),
    ("ann:VALUE:19000:0:99999:7:::", ["$6$" + noise(16) + "$" + noise(86)]),
    ("git clone https://VALUE@git.internal/shop", RANDOM[:2]),
    ("https://discord.example/api/webhooks/123456789012345678/VALUE", [noise(68)]),
]


@pytest.mark.parametrize(("form", "secrets"), CASES, ids=[form for form, _ in CASES])
def test_a_secret_goes_and_the_rest_stays(form, secrets):
    for encode in ENCODINGS:
        expected = encode(form.replace("VALUE", MARK))
        for redactor in REDACTORS:
            for secret in secrets if encode is str else secrets[-1:]:
                assert redactor.data({"x": encode(form.replace("VALUE", secret))}) == {"x": expected}
            assert redactor.text(expected) is expected


@pytest.mark.parametrize("prefix", ["gsk_", "xai-", "tvly-dev-", "lsv2_pt_", "dop_v1_", "hvs.", "SG.", "shpat_"])
def test_a_vendors_key_goes(prefix):
    assert {redactor.text(f"Use {prefix}{noise(40)}.") for redactor in REDACTORS} == {"Use [REDACTED:api_key]."}


def test_a_database_url_loses_a_password_that_was_not_escaped():
    url = "mysql+pymysql://app:{}@db/shop"
    assert REDACTORS[0].text(url.format(f"a/b?{WORDS}")) == url.format("[REDACTED:password]")


ORDINARY = rf"""
mysql -u root -p production && mkdir -p build/output; find . -print
mysql -u root -p$MYSQL_PWD shop; curl -u "$USER:$TOKEN" ci; curl -u user:password ci; sshpass -p "$PW" ssh db1
docker run --name mysql -p3306:3306 -u 1000:1000 mysql:8
docker run --name mongo -p 27017:27017 mongo && docker login -u ci --password-stdin registry.internal
{{"a": "apt install mysql-client -y", "b": "find . -perm 644 -print"}}
Use the --password option, or --password <secret>. psql --no-password production
  --password string   The password⏎  --password PASSWORD⏎  --api-key   Credentials to use
docker build --secret id=npmrc,src=.npmrc .
CREATE USER app WITH PASSWORD '${{PASSWORD}}'; ALTER USER app PASSWORD %s; IDENTIFIED BY '<password>'
sql = "CREATE USER app PASSWORD '" + secret + "'"; input('Enter password ' + name + ':')
Each run is identified by 'run_id', and each user is identified by username.
PWD=/app⏎OLDPWD=/home/ann/v2⏎HOME=/root PWD=/srv2 SHLVL=1⏎{{"pwd": "/work/v2", "pass": true, "bypass": "route66x"}}
connect(host=host, password=password)⏎    password=supplied⏎    password = answer⏎password: str⏎password: SecretStr
class Login:⏎    password: Optional[str]⏎    password: hashedPassword⏎password = self.secret
main.py:5432:key:value:other user:1234:cart:items:count 2001:5432:abcd:ef01:2345 12:30:45:123:456
The machine asks for a password before login.⏎password authentication⏎Password reset
<password>${{env.PASSWORD}}</password> <label for="password">Password</label> <token>IDENTIFIER</token>
{{"selector": "#forgot-password", "text": "Forgotten?"}} {{"selector": "#password-error", "text": "Mismatch"}}
[{{"selector": "#password"}}, {{"selector": "#search", "text": "teapots"}}]
{{"name": "password", "type": "string", "description": "The password"}}
{{"label": "Password", "text": "Enter it here"}}
Cookie: theme=dark; lang=en-GB; _ga=GA1.2.1234567890.1790000000⏎cookie = request.cookies.get("id")
{{"session_id": "{RANDOM[1]}", "sessionId": "{RANDOM[1]}", "signature": "{RANDOM[0]}", "auth": "required"}}
https://shop.io/?code=SPRING2026&sig=1&key=sort_order&id={RANDOM[1]}
{{"token": "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"}} token=So11111111111111111111111111111111111111112
{{"booking_token": "{RANDOM[0]}", "doc_token": "{RANDOM[0]}", "fileToken": "{RANDOM[0]}", "ETAG_KEY": "{RANDOM[1]}"}}
create_user("bob", password="testpass123")⏎POSTGRES_PASSWORD=postgres⏎postgres://postgres:postgres@localhost/db
Boarding pass: LH1234⏎Gate pass: A12345⏎getConnection(url, user, password)⏎snmpwalk -v2c -a SHA switch1
INSERT INTO users (name, password, city) VALUES (%s, %s, 'Lisbon'), ('annabel', :password, 'Oporto');
${{DB_PASSWORD:-postgres}} ${{API_KEY:-}} ${{API_TOKEN:-$OTHER_TOKEN}} response.set_cookie("theme", "solarized-dark")
certificate-authority-data: {encoded("-----BEGIN CERTIFICATE-----" + noise(64))}
"""


@pytest.mark.parametrize("text", lines(ORDINARY))
def test_ordinary_text_stays_exact(text):
    for encode in ENCODINGS:
        assert REDACTORS[0].text(given := encode(text)) == given


def test_repeated_openings_are_got_through():
    """Quadratic work on this much would outlast the suite's time limit."""
    units = ("curl -u ", "mysql -", "cookie:a=", '{"domain":', 'name="password" ', "<password>", ":5432:a:b", "\\")
    for unit in (*units, "(a,password) values ('", "cookies:[{"):
        text = f"{unit * (40_000 // len(unit))}\ncurl -u ann:{WORDS}\nCookie: id={RANDOM[0]}"
        assert REDACTORS[0].text(text).endswith(f"ann:{MARK}\nCookie: id={MARK}")
