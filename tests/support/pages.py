"""Reading the dashboard's pages without a browser."""

import re
from html import unescape
from urllib.parse import urljoin


def words(response):
    assert response.status_code == 200, response.text
    return " ".join(unescape(re.sub("<[^>]*>", " ", response.text)).split())


def follow(client, response, title):
    address = re.search(rf'<a [^>]*href="([^"]*)"[^>]*>{title}</a>', response.text)[1]
    return client.get(urljoin(str(response.url), unescape(address)))
