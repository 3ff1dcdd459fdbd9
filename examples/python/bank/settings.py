import os

from psycopg.conninfo import conninfo_to_dict

_database = conninfo_to_dict(os.environ.get("DATABASE_URL", ""))

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _database.pop("dbname", ""),
        "OPTIONS": _database,
    }
}
INSTALLED_APPS = ["bank"]
ROOT_URLCONF = "bank.views"
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
SECRET_KEY = os.urandom(32).hex()
